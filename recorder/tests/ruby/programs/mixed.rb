# frozen_string_literal: true

# Plain Ruby, a built-in method, a C extension and garbage, in the main thread, another and a child.
require 'json'

# Each method runs for a given CPU time.
class Work
  TEXT = JSON.generate(Array.new(2000) { |number| { 'id' => number * 1.5 } })

  def plain = spin { 1000.times { |number| number * number } }
  def built_in = spin { ('ab' * 50_000).count('a-b') }
  def extension = spin { JSON.parse(TEXT) }
  def garbage = spin { GC.start }
  def in_thread = plain
  def in_child = plain

  private

  def spin
    start = now
    yield while now - start < 0.3
  end

  def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

work = Work.new
%i[plain built_in extension garbage].each { |name| work.public_send(name) }
Thread.new { work.in_thread }.join
Process.wait(fork { work.in_child })
