// Methods, closures and generics, and a function whose name looks like a C compiler's suffix.
package main

import "os"

type parser struct{ state uint }

func (p *parser) run(x uint) uint { return mix(x + p.state) }

func mix(x uint) uint { return (x ^ x>>15) * 2246822519 }

//go:noinline
func cold[T any](values []T, weigh func(T) uint) (sum uint) {
	for _, value := range values {
		sum += weigh(value)
	}
	return
}

func main() {
	p := &parser{3}
	println(cold(os.Args, func(word string) uint { return p.run(uint(len(word))) }))
}
