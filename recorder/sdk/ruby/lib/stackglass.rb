# frozen_string_literal: true

require_relative 'stackglass/native'
require_relative 'stackglass/options'
require_relative 'stackglass/pending_profile'
require_relative 'stackglass/recorder'
require_relative 'stackglass/version'

# Profiles a block or a stretch of a program, and names spans in it. The methods follow Stackprof's,
# and may be called from a signal handler.
module Stackglass
  autoload :Middleware, File.expand_path('stackglass/middleware', __dir__)

  # What `start` and `stop` have gathered, and what the middleware has.
  STRETCHES = PendingProfile.new
  REQUESTS = PendingProfile.new
  private_constant :Native, :Options, :PendingProfile, :Recorder, :STRETCHES, :REQUESTS

  class << self
    # Profiles the block, also if it raises. Returns where the profile went, or nil.
    def run(out: nil, **options)
      raise ArgumentError, 'Stackglass.run needs a block' unless block_given?

      profile = Recorder.exclusively { start(out:, **options) ? STRETCHES : start_another(options) }
      pid = Process.pid
      begin
        yield
      ensure
        # A child that was forked in the block leaves the profile to its parent.
        written = finish(profile, out) if profile && pid == Process.pid
      end
      written
    end

    # Starts or resumes sampling. False if it is running or cannot run.
    # `interval` is in microseconds, or in allocations for `mode: :object`.
    def start(out: nil, **options)
      flags = Options.flags(**options)
      Recorder.exclusively do
        next false if STRETCHES.running? || !STRETCHES.resume(flags)

        @out = out
        true
      end
    end

    # Pauses sampling. False if it was not running.
    def stop = STRETCHES.pause

    def running? = STRETCHES.running? || REQUESTS.running?

    # Writes what was gathered to a path or an IO, and returns that. Nil if nothing was.
    def results(out = nil)
      profile = STRETCHES.gathered? ? STRETCHES : REQUESTS
      write(profile, out || (@out if profile == STRETCHES)) if profile.gathered? && !profile.running?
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

    # Stackprof's choice of when to take a stack, which there is no need for here.
    def use_postponed_job! = nil

    private

    # Inside another run, or beside one on another thread, the block gets a profile of its own.
    def start_another(options)
      profile = PendingProfile.new
      profile if STRETCHES.running? && profile.resume(Options.flags(**options))
    end

    def finish(profile, out)
      # Were this done in two steps, another thread's run could start on this profile in between.
      Recorder.exclusively do
        profile.pause
        write(profile, out) if profile.gathered?
      ensure
        profile.discard
        Recorder.close_if_unused
      end
    end

    def write(profile, out)
      Recorder.exclusively do
        # A recorder that someone else started has a file of its own to write.
        out ||= Native.unused_path("stackglass-#{Recorder.mode}-#{Process.pid}-#{Time.now.to_i}") if Recorder.ours?
        next profile.discard unless out
        next unless save(profile, out)

        Recorder.close_if_unused
        out
      end
    end

    def save(profile, out)
      return profile.save(out) unless out.respond_to?(:to_io)

      Native.outside_signal_handler { require 'tmpdir' }
      Dir.mktmpdir do |folder|
        path = File.join(folder, 'profile.glass')
        profile.save(path) && IO.copy_stream(path, out.to_io) && out.to_io.flush
      end
    end

    # Under a scheduler other fibers run inside the block, and their time is not the span's.
    def alone_on_thread?
      return true unless Fiber.current_scheduler

      Native.warn_once('fibers under a scheduler share a thread, so their spans are left out')
      false
    end
  end

  # With CPUPROFILE set, the library starts a recorder as it loads.
  ENV.fetch('CPUPROFILE', '').empty? ? Native.adopt : Native.load
end
