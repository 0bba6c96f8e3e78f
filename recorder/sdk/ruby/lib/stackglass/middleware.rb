# frozen_string_literal: true

require 'fileutils'
require_relative '../stackglass'

module Stackglass
  # Rack middleware that makes each request a span, and saves profiles as StackProf::Middleware does.
  class Middleware
    NAME = ->(env) { "#{env['REQUEST_METHOD']} #{env['SCRIPT_NAME']}#{env['PATH_INFO']}" }
    OWN_OPTIONS = %i[enabled path name save_every save_every_seconds save_at_exit].freeze
    private_constant :NAME, :OWN_OPTIONS

    class << self
      # `enabled` is true, false, or a callable that is given the request's environment.
      attr_accessor :enabled, :mode, :interval, :path, :raw, :metadata

      def enabled?(env)
        enabled.respond_to?(:call) ? enabled.call(env) : enabled
      end

      # Writes what was gathered since the last save. Returns the file's name, or nil if nothing was.
      def save
        Recorder.exclusively do
          profile = REQUESTS.gathered? || STRETCHES.running? ? REQUESTS : STRETCHES
          next unless profile.gathered?

          file = next_file
          FileUtils.mkdir_p(File.dirname(file))
          File.basename(file) if profile.save(file)
        end
      rescue SystemCallError => e
        warn "stackglass: the profile was not saved: #{e.message}"
      end

      private

      def next_file
        place = path.to_s.empty? ? 'tmp/' : path.to_s
        return place unless place.end_with?('/') || File.directory?(place)

        name = "stackglass-#{Recorder.mode || mode}-#{Process.pid}-#{Time.now.strftime('%s%L')}"
        Native.unused_path(File.join(place, name))
      end
    end

    def initialize(app, options = {})
      @app = app
      @name = options[:name] || NAME
      @save_every, @save_every_seconds = options.values_at(:save_every, :save_every_seconds)
      @lock = Mutex.new
      configure(options)
      at_exit { Middleware.save } if options[:save_at_exit]
    end

    def call(env)
      return @app.call(env) unless Middleware.enabled?(env) && enter

      begin
        Stackglass.span(@name.call(env)) { @app.call(env) }
      ensure
        leave
      end
    end

    private

    def configure(options)
      Middleware.enabled = options[:enabled]
      Middleware.mode = options[:mode] || :cpu
      Middleware.interval = options[:interval]
      Middleware.raw = options[:raw] || false
      Middleware.metadata = options[:metadata] || {}
      Middleware.path = options[:path].to_s.empty? ? 'tmp/' : options[:path].to_s
      # A wrong option fails now, not in a request.
      Options.flags(**options.except(*OWN_OPTIONS))
    end

    # Each worker of a forking server connects at its first request, and does not try again.
    def enter
      return false if @failed_in == Process.pid

      start_counting unless @pid == Process.pid
      flags = Options.flags(mode: Middleware.mode, interval: Middleware.interval)
      # Whoever started a shared recorder decides when it samples.
      REQUESTS.resume(flags, steers: false).tap { |resumed| @failed_in = Process.pid unless resumed }
    end

    def leave
      return unless REQUESTS.pause

      due = @lock.synchronize do
        @unsaved += 1
        due? && start_counting
      end
      Middleware.save if due
    end

    def due?
      @unsaved == @save_every || (@save_every_seconds && now - @counted_from >= @save_every_seconds)
    end

    def start_counting
      @unsaved = 0
      @counted_from = now
      @pid = Process.pid
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
end
