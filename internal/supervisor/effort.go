package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

const (
	// clockTick is the unit of /proc's times on every Linux architecture.
	clockTick = 10 * time.Millisecond
	// A program is busy when it uses at least a busyShare-th of a core over effortWindow.
	effortWindow = time.Second
	busyShare    = 8
)

// effort tells a program that is stuck from one that is starting slowly on a loaded machine.
type effort struct {
	// used returns the processor time that the program has had.
	used func() time.Duration

	sampledAt time.Time
	sample    time.Duration
	busy      time.Duration
}

// stuckFor takes from ailingFor the time in which the program was busy. One that spins gets no more than leniency.
func (e *effort) stuckFor(now time.Time, ailingFor, leniency time.Duration) time.Duration {
	if ailingFor == 0 {
		e.sampledAt, e.busy = time.Time{}, 0
		return 0
	}
	if window := now.Sub(e.sampledAt); e.sampledAt.IsZero() || window >= effortWindow {
		used := e.used()
		if !e.sampledAt.IsZero() && used-e.sample >= window/busyShare {
			e.busy += window
		}
		e.sampledAt, e.sample = now, used
	}
	if ailingFor >= leniency {
		return ailingFor
	}
	return ailingFor - e.busy
}

// processorTime returns 0 if it cannot be read.
func processorTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields after the program's name, which may hold anything, begin with the third.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const user, system = 14 - 3, 15 - 3
	if len(fields) <= system {
		return 0
	}
	userTicks, _ := strconv.Atoi(string(fields[user]))
	systemTicks, _ := strconv.Atoi(string(fields[system]))
	return time.Duration(userTicks+systemTicks) * clockTick
}
