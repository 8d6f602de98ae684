// Command release makes what users download, and installs it. The Makefile runs it at the root of the source tree.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/internal/version"
)

const usage = `usage: release dist DIR OS/ARCH...   writes the archives, the packages and their checksums
       release tree DIR              writes this machine's files, as they stand under a prefix
       release install TREE PREFIX   copies them there`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 3 && args[0] == "install" {
		return install(args[1], args[2])
	}
	if err := version.Check(); err != nil {
		return err
	}
	date, err := sourceDate(ctx)
	if err != nil {
		return err
	}
	r := release{version: version.Version, date: date}
	switch {
	case len(args) == 2 && args[0] == "tree":
		return r.tree(ctx, platform{runtime.GOOS, runtime.GOARCH}, args[1])
	case len(args) > 2 && args[0] == "dist":
		platforms, err := parsePlatforms(args[2:])
		if err != nil {
			return err
		}
		return r.dist(ctx, platforms, args[1])
	}
	return errors.New(usage)
}

// release holds all that the output depends on, besides the sources and Go's version.
type release struct {
	version string
	// date is the time of every file.
	date time.Time
}

// sourceDate falls back on a fixed time for sources that came without their history.
func sourceDate(ctx context.Context) (time.Time, error) {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		committed, err := exec.CommandContext(ctx, "git", "--git-dir=.git", "log", "-1", "--no-show-signature", "--format=%ct").Output()
		if err != nil {
			return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC), nil
		}
		text = strings.TrimSpace(string(committed))
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q, and not a number of seconds", text)
	}
	return time.Unix(seconds, 0).UTC(), nil
}
