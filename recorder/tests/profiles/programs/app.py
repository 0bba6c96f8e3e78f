import time


def square(count: int) -> int:
    return sum([number * number for number in range(count)])


def work() -> None:
    while time.process_time() < 0.3:
        square(2000)
        for _ in range(5000):
            pass


work()
