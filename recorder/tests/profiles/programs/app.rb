# frozen_string_literal: true

require 'stackprof'

def fill
  300.times { Object.new }
end

StackProf.run(mode: :object, out: ARGV[0]) do
  fill
  Array.new(100) { [] }
end
