# frozen_string_literal: true

module Stackglass
  # The one recorder that a process has at a time, which its pending profiles share.
  module Recorder
    LOCK = Mutex.new

    # The flags of the recorder that the gem opened, or :foreign for one that was there.
    @flags = nil
    @pid = nil
    # The profiles that the recorder holds samples for.
    @profiles = {}

    class << self
      # Ruby does not let a signal handler wait for a mutex, but it may try one.
      def exclusively
        return yield if LOCK.owned?

        begin
          sleep 0.001 until LOCK.try_lock
          yield
        ensure
          LOCK.unlock if LOCK.owned?
        end
      end

      def connected? = !current.nil?
      def ours? = current.is_a?(Array)
      def mode = (@flags[1] if ours?)

      # Sees to it that there is a recorder, and keeps it for `profile`. A request does not wait for
      # the lock here, which another may hold while it saves.
      def join(profile, flags)
        @profiles[profile] = true
        return true if [flags, :foreign].include?(current) || (current && profile.gathered?)

        exclusively { connect(profile, flags) }
      end

      def leave(profile) = @profiles.delete(profile)

      # Writes what has been gathered from the time `since` on.
      def save(profile, path, since)
        status = Native.save(path, since, forget: ours? && others(profile).empty?)
        abandon if Native::LOST.include?(status)
        status.zero?
      end

      def close_if_unused(except: nil)
        return unless ours?

        # In this order, a thread that joins meanwhile is either seen here or waits for the lock.
        flags = @flags
        @flags = nil
        others(except).empty? ? Native.close : @flags = flags
      end

      # The recorder has died. The next profile gets a new one.
      def abandon
        Native.warn_once('the recorder has ended, and what it had gathered is lost')
        Native.close if ours?
        @flags = nil
        @profiles.keys.each(&:discard) # rubocop:disable Style/HashEachMethods -- Other threads add keys.
      end

      private

      def current = (@flags if @pid == Process.pid)
      def others(profile) = (@profiles.keys - [profile]).select { |other| other.running? || other.gathered? }

      def connect(profile, flags)
        close_if_unused(except: profile) unless current == flags
        return open_recorder(flags) unless current

        if ours? && mode != flags[1]
          Native.warn_once("a profile in #{mode} mode is under way, so this one is too, not in #{flags[1]} mode")
        end
        true
      end

      def open_recorder(flags)
        @flags = nil
        @pid = Process.pid
        @flags = { opened: flags, shared: :foreign }[Native.open(flags)]
        !@flags.nil?
      end
    end
  end
end
