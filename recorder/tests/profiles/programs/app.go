package main

import (
	"os"
	"runtime/pprof"
)

//go:noinline
func spin(count int) (total int) {
	for i := range count {
		total += i % 7
	}
	return
}

func main() {
	file, _ := os.Create("cpu.pb.gz")
	pprof.StartCPUProfile(file)
	spin(300_000_000)
	pprof.StopCPUProfile()
}
