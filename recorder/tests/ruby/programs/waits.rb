# frozen_string_literal: true

# Waits in several ways, and prints how long each took.
require 'json'

# Each method waits for at least 0.2 seconds.
class Waits
  def sleeping = sleep(0.2)
  def for_a_child = system('sleep', '0.2')

  def on_a_pipe
    reader, writer = IO.pipe
    later { writer.close }
    reader.read
  end

  def on_a_queue
    queue = Queue.new
    later { queue << 1 }
    queue.pop
  end

  private

  def later
    Thread.new do
      sleep 0.2
      yield
    end
  end
end

now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) }
took = %i[sleeping for_a_child on_a_pipe on_a_queue].to_h do |name|
  start = now.call
  Waits.new.public_send(name)
  ["Waits##{name}", now.call - start]
end
puts JSON.generate(took)
