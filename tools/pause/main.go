//go:build linux

// Pause holds a pod's namespaces open in the lab. Upstream's is written in C,
// and the lab needs no C compiler.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGCHLD)
	for <-signals == syscall.SIGCHLD {
		// In a pod that shares its process namespace, orphans end up here.
		for {
			if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
				break
			}
		}
	}
}
