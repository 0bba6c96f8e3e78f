# frozen_string_literal: true

# Profiles the whole program, as stackprof/autorun does.
require_relative '../stackglass'

pid = Process.pid
mode, interval, out = ENV.values_at('STACKGLASS_MODE', 'STACKGLASS_INTERVAL', 'STACKGLASS_OUT')
Stackglass.start(mode:, interval: interval && Integer(interval), out: out && File.expand_path(out))

at_exit do
  written = pid == Process.pid && Stackglass.stop && Stackglass.results
  warn "stackglass: wrote #{written}" if written
end
