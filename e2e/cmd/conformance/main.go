//go:build linux

// Conformance runs upstream's conformance tests on a master and two workers in the lab.
package main

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// suite is a directory of the master, where the tests run.
const suite = "/var/opt/conformance/"

func main() {
	lab.Reexec()
	run := flag.String("run", ".", "run only the tests whose names match this")
	parallel := flag.Int("parallel", 10, "how many tests run at once, except those that must run alone")
	flag.Parse()
	os.Exit(cluster.Main("conformance", func(t cluster.T) { conformance(t, *run, *parallel) }))
}

func conformance(t cluster.T, run string, parallel int) {
	c := cluster.Blank(t, lab.Options{Hosts: 3, Conformance: true})
	c.Render()
	c.Start()
	c.Join(c.Invite(), "n2", "n3")
	c.WaitMasters("n1")
	for _, name := range []string{"e2e.test", "ginkgo"} {
		program, err := os.ReadFile(filepath.Join(c.Lab.ConformancePrograms(), name))
		c.Must(err)
		c.Must(c.Host.WriteFile(t.Context(), suite+name, program, 0o755))
	}

	tests := c.Host.Command(t.Context(), suite+"ginkgo", "--procs", strconv.Itoa(parallel), "--label-filter", "Conformance", "--focus", run,
		"--timeout", "4h", "--fail-on-empty", "--no-color", "--silence-skips", suite+"e2e.test", "--", "--provider", "skeleton", "--report-dir", suite)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	if err := tests.Run(); err != nil {
		t.Errorf("ginkgo: %v", err)
	}
	report, err := c.Host.ReadFile(t.Context(), suite+"junit_01.xml")
	c.Must(err)
	artifacts := filepath.Join(cluster.Checkout(t), "artifacts")
	c.Must(os.MkdirAll(artifacts, 0o755))
	c.Must(os.WriteFile(filepath.Join(artifacts, "conformance.xml"), report, 0o644))

	c.WaitMasters("n1")
}
