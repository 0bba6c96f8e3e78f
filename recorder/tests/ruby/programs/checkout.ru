# frozen_string_literal: true

require 'pg'
require 'stackglass'

# A request of 50 ms in the database and 20 ms of Ruby. It replies with how long the kernel says that
# the query blocked it: on a busy machine, part of the 50 ms is spent waiting for a core instead.
class Checkout
  def call(_env)
    compute
    before = blocked
    charge
    [200, {}, [(blocked - before).to_s]]
  end

  def blocked
    running, runnable = File.read('/proc/thread-self/schedstat').split.map(&:to_i)
    Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - running - runnable
  end

  def charge = (Thread.current[:database] ||= PG.connect).exec('select pg_sleep(0.05)')

  def compute
    finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.02
    1000.times { |number| number * number } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
  end
end

if ENV['PROFILES']
  use Stackglass::Middleware, enabled: true, mode: :wall, path: ENV['PROFILES'], save_every: 5, save_at_exit: true
end
run Checkout.new
