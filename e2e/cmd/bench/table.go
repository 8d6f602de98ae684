//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

// The moments that a run measures.
const (
	toolExited = iota
	allServe
	firstPod
	firstWrite
	podAfterBoot
	moments
)

type run [moments]time.Duration

var titles = [moments]string{
	toolExited:   "blank host → the tool has exited",
	allServe:     "blank host → it has exited, and every master votes and takes a write",
	firstPod:     "blank host → it has exited, and a new ReplicaSet's pod is scheduled",
	firstWrite:   "power-on → first write",
	podAfterBoot: "power-on → a new ReplicaSet's pod is scheduled",
}

func table(keelson, kubeadm []run) string {
	text := fmt.Sprintf("| Median (range) of %d | Keelson | kubeadm | Ratio |\n|---|---|---|---|\n", len(keelson))
	for moment, title := range titles {
		ours, theirs := sampleOf(keelson, moment), sampleOf(kubeadm, moment)
		text += fmt.Sprintf("| %s | %s | %s | %.2f× |\n", title, ours, theirs, ours.median()/theirs.median())
	}
	return text
}

// sample is seconds, in order.
type sample []float64

func sampleOf(runs []run, moment int) (s sample) {
	for _, r := range runs {
		s = append(s, r[moment].Seconds())
	}
	slices.Sort(s)
	return s
}

func (s sample) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s sample) String() string {
	return fmt.Sprintf("%.1f s (%.1f–%.1f)", s.median(), s[0], s[len(s)-1])
}
