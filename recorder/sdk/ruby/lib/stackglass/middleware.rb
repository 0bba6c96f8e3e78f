# frozen_string_literal: true

require 'fileutils'
require_relative '../stackglass'

module Stackglass
  # Rack middleware that makes each request a span, and saves profiles as StackProf::Middleware does.
  class Middleware
    NAME = ->(env) { "#{env['REQUEST_METHOD']} #{env['SCRIPT_NAME']}#{env['PATH_INFO']}" }
    OPTIONS = %i[enabled mode interval path name save_every save_every_seconds save_at_exit].freeze
    SAVING = Mutex.new
    private_constant :NAME, :OPTIONS, :SAVING

    class << self
      # `enabled` is true, false, or a callable that is given the request's environment.
      attr_accessor :enabled, :mode, :interval, :path

      def enabled?(env)
        enabled.respond_to?(:call) ? enabled.call(env) : enabled
      end

      # Writes what was gathered since the last save. Returns the file's name, or nil.
      def save
        return unless Native.loaded?

        SAVING.synchronize do
          file = path.end_with?('/') ? Native.unused_path(File.join(path, next_name)) : path
          FileUtils.mkdir_p(File.dirname(file))
          File.basename(file) if Native.save(file)
        end
      rescue SystemCallError => e
        warn "stackglass: the profile was not saved: #{e.message}"
      end

      private

      def next_name
        "stackglass-#{mode}-#{Process.pid}-#{Time.now.strftime('%s%L')}"
      end
    end

    def initialize(app, options = {})
      @app = app
      @name = options[:name] || NAME
      @save_every, @save_every_seconds = options.values_at(:save_every, :save_every_seconds)
      @lock = Mutex.new
      configure(options)
      at_exit { Middleware.save if @pid == Process.pid && @unsaved.positive? } if options[:save_at_exit]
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
      Middleware.path = options[:path].to_s.empty? ? 'tmp/' : options[:path].to_s
      # A wrong option fails now, not in a request.
      Stackglass.flags_for(Middleware.mode, Middleware.interval, options.except(*OPTIONS))
    end

    def enter
      @lock.synchronize do
        connect unless @pid == Process.pid
        next false unless @recorder

        # Whoever started a shared recorder decides when it samples.
        @sampling ||= Native.start if @recorder == :opened
        @in_flight += 1
      end
    end

    # Each worker of a forking server connects at its first request.
    def connect
      @pid = Process.pid
      @recorder = Native.open(Stackglass.flags_for(Middleware.mode, Middleware.interval))
      @sampling = false
      @in_flight = 0
      start_counting
    end

    def leave
      due = @lock.synchronize do
        @in_flight -= 1
        @unsaved += 1
        pause if @in_flight.zero? && Middleware.enabled != true
        due? && start_counting
      end
      Middleware.save if due
    end

    # Where requests are picked, the others are not to be sampled.
    def pause
      Native.stop if @sampling
      @sampling = false
    end

    def due?
      (@save_every && @unsaved >= @save_every) || (@save_every_seconds && now - @counted_from >= @save_every_seconds)
    end

    def start_counting
      @unsaved = 0
      @counted_from = now
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
end
