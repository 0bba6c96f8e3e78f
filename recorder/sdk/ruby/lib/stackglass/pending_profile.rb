# frozen_string_literal: true

module Stackglass
  # The stretches that have been sampled for one profile and not yet saved. A forked child begins with
  # none, as it does with Stackprof.
  class PendingProfile
    def initialize
      @pid = nil
      # One entry for each stretch that is under way, and for each that keeps the recorder sampling.
      # Threads can add and remove entries without a lock.
      @open = []
      @holds = []
      # When the first stretch began, by the monotonic clock.
      @since = nil
    end

    def running? = @pid == Process.pid && !@open.empty?
    def gathered? = @pid == Process.pid && !@since.nil?

    # Begins a stretch. Unless it `steers`, a recorder that someone else started stays as it is.
    def resume(flags, steers: true)
      Recorder.exclusively { take_over } unless @pid == Process.pid
      @open << true
      # The first try may find that the recorder has died.
      return true if 2.times.any? { Recorder.join(self, flags) ? begin_sampling(steers) : break }

      @open.pop
      discard
      false
    end

    # Ends a stretch. False if none had begun.
    def pause
      return false unless running?

      Native.release if @holds.pop
      @open.pop
      true
    end

    # After a failure it may be tried again with another path.
    def save(path)
      since = @since
      # A request that ends while the file is written belongs to the next one.
      @since = (now if running?)
      saved = Recorder.save(self, path, since)
      @since = since unless saved || !Recorder.connected?
      saved
    end

    def discard
      @since = nil
      Recorder.leave(self) unless running?
      nil
    end

    private

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

    def take_over
      return if @pid == Process.pid

      [@open, @holds].each(&:clear)
      @since = nil
      @pid = Process.pid
    end

    def begin_sampling(steers)
      @since ||= now
      return true unless steers || Recorder.ours?
      return @holds << true if Native.hold

      Recorder.exclusively { Recorder.abandon }
      false
    end
  end
end
