# frozen_string_literal: true

module Stackglass
  # The functions of libstackglass.so, called through Fiddle so that the gem needs no compiler.
  module Native
    LIBRARY = 'libstackglass.so'
    # Arguments, result, and whether it keeps the GVL. Those that may wait for long do not.
    FUNCTIONS = {
      open_own: [%i[voidp], :int, false],
      hold: [[], :int, true],
      release: [[], :void, true],
      save_since: [%i[voidp int64_t int], :int, false],
      close: [[], :int, false],
      ruby_attach: [[], :void, true],
      span_begin: [%i[voidp size_t], :void, true],
      span_end: [[], :void, true]
    }.freeze
    # What a save returns when the recorder has died.
    LOST = [Errno::ENOTCONN, Errno::ECONNREFUSED, Errno::ECONNRESET, Errno::EPIPE].map { |kind| kind::Errno }.freeze

    @functions = nil
    @warned = {}

    class << self
      def loaded?
        !@functions.nil?
      end

      # Uses the library if `stackglass record` or LD_PRELOAD has put it in this process.
      def adopt
        return false unless File.binread('/proc/self/maps').match?(/r-xp .*(libstackglass|memfd:stackglass)/)

        require 'fiddle'
        bind(Fiddle::Handle::DEFAULT)
      rescue SystemCallError
        false
      rescue LoadError => e
        warn_once("spans are left out: #{e.message}. Add the fiddle gem.")
      end

      # Loads the library if need be. A program that cannot be profiled is told so, and runs on.
      def load
        return true if loaded? || adopt
        return false if @missing

        require 'fiddle'
        bind(@handle = Fiddle.dlopen(library))
      rescue LoadError, StandardError => e
        @missing = true
        warn_once("not profiling: #{e.message}. Put stackglass on PATH, or set STACKGLASS_BIN.")
      end

      # :opened for a recorder of our own, :shared for one that was there, nil on failure.
      def open(flags)
        return unless loaded? || outside_signal_handler { load }

        texts = flags.map { |flag| c_string(flag) }
        status = @functions[:open_own].call(c_string([*texts.map(&:to_i), 0].pack('J*')))
        texts.each(&:call_free)
        @functions[:ruby_attach].call
        { 0 => :opened, Errno::EALREADY::Errno => :shared }[status]
      end

      def hold = @functions[:hold].call.zero?
      def release = @functions[:release].call
      def close = @functions[:close].call.zero?
      def span_begin(name) = @functions[:span_begin].call(name, name.bytesize)
      def span_end = @functions[:span_end].call

      # Returns an error number, or 0.
      def save(path, since, forget:)
        @functions[:save_since].call(c_string(File.expand_path(path)), since, forget ? 1 : 0)
      end

      # STEM.glass, or else STEM-2.glass and so on.
      def unused_path(stem)
        (1..).lazy.map { |number| "#{stem}#{"-#{number}" if number > 1}.glass" }.find { |path| !File.exist?(path) }
      end

      def warn_once(text)
        warn "stackglass: #{text}" unless @warned[text]
        @warned[text] = true
        false
      end

      # Ruby lets a signal handler neither lock a mutex nor require a file, but it may wait for a thread.
      def outside_signal_handler(&)
        Mutex.new.synchronize { nil }
      rescue ThreadError
        Thread.new(&).value
      else
        yield
      end

      private

      def bind(handle)
        @functions = FUNCTIONS.to_h do |name, (arguments, result, need_gvl)|
          [name, Fiddle::Function.new(handle["stackglass_#{name}"], arguments, result, need_gvl:)]
        end
        @functions[:ruby_attach].call
        true
      end

      # A copy outside Ruby's heap, which compaction cannot move while the GVL is released.
      def c_string(text)
        copy = Fiddle::Pointer.malloc(text.bytesize + 1, Fiddle::RUBY_FREE)
        copy[0, text.bytesize + 1] = "#{text.b}\0"
        copy
      end

      def library
        ENV.fetch('STACKGLASS_LIBRARY') do
          beside = File.expand_path("../../../#{LIBRARY}", __dir__)
          File.exist?(beside) ? beside : unpack
        end
      end

      # Asked each time, so that the library is that of the installed recorder.
      def unpack
        cache = ENV.fetch('XDG_CACHE_HOME') { File.join(Dir.home, '.cache') }
        folder = File.join(cache, 'stackglass', 'sdk')
        said = IO.popen([ENV.fetch('STACKGLASS_BIN', 'stackglass'), 'sdk', folder], err: %i[child out], &:read)
        raise said.strip unless Process.last_status.success?

        File.join(folder, LIBRARY)
      end
    end
  end
end
