# frozen_string_literal: true

# All that makes a Ruby stack hard to read, at once. It prints `done` if it was not harmed.
require 'timeout'

def deep(levels) = levels.zero? ? 0 : 1 + deep(levels - 1)

def overflow
  deep(-1)
rescue SystemStackError
  nil
end

CHORES = [
  ->(_) { deep(3000) },
  ->(_) { overflow },
  ->(_) { Array.new(200) { |number| Fiber.new { Fiber.yield number }.tap(&:resume) }.each(&:resume) },
  ->(_) { Array.new(20) { Thread.new { sleep 0.0001 } }.each(&:join) },
  ->(_) { 300.times { Class.new { define_method(:work) { 300.times.sum { |number| number } } }.new.work } },
  ->(_) { 300.times { Integer('x', exception: false) || (Integer('x') rescue nil) } }, # rubocop:disable Style/RescueModifier
  ->(round) { GC.compact if (round % 10).zero? },
  ->(round) { Process.wait(fork { exit!(deep(100) == 100) }) if (round % 10).zero? },
  ->(_) { Timeout.timeout(60) { IO.pipe { |reader, writer| writer.write('x') && reader.read(1) } } }
].freeze

rounds = Integer(ARGV.fetch(0))
Array.new(3) { Thread.new { rounds.times { |round| CHORES.each { |chore| chore.call(round) } } } }.each(&:join)
puts 'done'
