// Command empty-hook is the benchmark's floor: a Go hook that does nothing.
package main

func main() {}
