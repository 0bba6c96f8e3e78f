# frozen_string_literal: true

module Stackglass
  # Turns Stackprof's options into the flags of `stackglass record`.
  module Options
    MODES = %w[cpu wall object].freeze
    # A profile always has whole stacks and garbage collection, so these options change nothing.
    WITHOUT_EFFECT = %i[raw aggregate ignore_gc metadata].freeze

    class << self
      # The mode is the second flag.
      def flags(mode: nil, interval: nil, **others)
        name = (mode || :wall).to_s
        raise ArgumentError, "mode is #{mode.inspect}: use :cpu, :wall or :object" unless MODES.include?(name)

        (others.keys - WITHOUT_EFFECT).each { |key| Native.warn_once("ignoring the unknown option #{key.inspect}") }
        ['--mode', name, *(interval_flags(name, interval) if interval)]
      end

      private

      def interval_flags(mode, interval)
        unless interval.is_a?(Numeric) && interval.between?(1, 1_000_000)
          raise ArgumentError, "interval is #{interval.inspect}: use a number from 1 to 1,000,000"
        end
        return ['--object-interval', interval.to_i.to_s] if mode == 'object'

        ['-F', [(1e6 / interval).round, 10_000].min.to_s]
      end
    end
  end
end
