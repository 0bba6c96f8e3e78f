# frozen_string_literal: true

module Stackglass
  VERSION = '0.1.0'
end
