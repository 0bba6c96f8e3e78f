# frozen_string_literal: true

require_relative 'stackglass/native'

# Profiles a block or a stretch of a program, and names spans in it. The methods follow Stackprof's.
module Stackglass
  autoload :Middleware, File.expand_path('stackglass/middleware', __dir__)

  MODES = %i[cpu wall object].freeze
  # A profile always has whole stacks and garbage collection, so these options change nothing.
  STACKPROF_OPTIONS = %i[raw aggregate ignore_gc metadata].freeze
  private_constant :MODES, :STACKPROF_OPTIONS

  class << self
    # Profiles the block, also if it raises. Returns where the profile went, or nil.
    def run(**options)
      raise ArgumentError, 'Stackglass.run needs a block' unless block_given?

      started = start(**options)
      pid = Process.pid
      begin
        yield
      ensure
        # A child that was forked in the block leaves the profile to its parent.
        written = stop && results if started && pid == Process.pid
      end
      written || nil
    end

    # Starts or resumes sampling. False if it is running or cannot run.
    # `interval` is in microseconds, or in allocations for `mode: :object`.
    def start(mode: :wall, interval: nil, out: nil, **others)
      flags = flags_for(mode, interval, others)
      return false if running? || !(recorder = Native.open(flags))

      @opened_in = Process.pid if recorder == :opened
      @mode = mode
      @out = out
      @gathered = @running = Native.start
    end

    # Pauses sampling. False if it was not running.
    def stop
      return false unless running?

      @running = false
      Native.stop
    end

    def running?
      @running || false
    end

    # Writes what was gathered to a path or an IO, and returns that. Nil if nothing was.
    def results(out = nil)
      return if running? || !@gathered

      out ||= default_out
      return unless out && save(out)

      Native.close if @opened_in == Process.pid
      @gathered = @opened_in = nil
      out
    end

    # Runs the block as a named stretch of this thread's time, and returns its value.
    def span(name)
      return yield unless Native.loaded? && alone_on_thread?

      Native.span_begin(name.to_s)
      begin
        yield
      ensure
        Native.span_end
      end
    end

    # The flags of `stackglass record` for these options.
    def flags_for(mode, interval, others = {}) # :nodoc:
      unknown = others.keys - STACKPROF_OPTIONS
      raise ArgumentError, "unknown option #{unknown.first.inspect}" if unknown.any?
      raise ArgumentError, "mode is #{mode.inspect}: use :cpu, :wall or :object" unless MODES.include?(mode.to_sym)

      ['--mode', mode.to_s, *(interval_flags(mode.to_sym, interval) if interval)]
    end

    private

    def interval_flags(mode, interval)
      unless interval.is_a?(Integer) && interval.between?(1, 1_000_000)
        raise ArgumentError, "interval is #{interval.inspect}: use a whole number from 1 to 1,000,000"
      end

      mode == :object ? ['--object-interval', interval.to_s] : ['-F', [1_000_000 / interval, 10_000].min.to_s]
    end

    # A recorder that someone else started has a file of its own to write.
    def default_out
      @out || (Native.unused_path("stackglass-#{@mode}-#{Process.pid}-#{Time.now.to_i}") if @opened_in == Process.pid)
    end

    def save(out)
      return Native.save(out) unless out.respond_to?(:to_io)

      require 'tmpdir'
      Dir.mktmpdir do |folder|
        path = File.join(folder, 'profile.glass')
        Native.save(path) && IO.copy_stream(path, out) && out.flush
      end
    end

    # Under a scheduler other fibers run inside the block, and their time is not the span's.
    def alone_on_thread?
      return true unless Fiber.current_scheduler

      Native.warn_once('fibers under a scheduler share a thread, so their spans are left out')
      false
    end
  end

  private_constant :Native
  # With CPUPROFILE set, the library starts a recorder as it loads.
  ENV.fetch('CPUPROFILE', '').empty? ? Native.adopt : Native.load
end
