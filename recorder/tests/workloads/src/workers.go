// Goroutines that the runtime has to preempt, which it does with SIGURG.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

var sink uint64

//go:noinline
func spin(rounds int) {
	x := uint64(1)
	for i := 0; i < rounds; i++ {
		x = x*6364136223846793005 + 1
	}
	sink = x
}

//go:noinline
func worker(done *sync.WaitGroup) {
	spin(150_000_000)
	done.Done()
}

func main() {
	var done sync.WaitGroup
	for i := 0; i < 4; i++ {
		done.Add(1)
		go worker(&done)
	}
	runtime.GC()
	done.Wait()
	fmt.Println("{}")
}
