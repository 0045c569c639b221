// Command hello is the floor of the start-up benchmark.
package main

import "fmt"

func main() { fmt.Println("hello") }
