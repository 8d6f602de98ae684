package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func smallArchive() *Archive { return &Archive{ReadCloser: io.NopCloser(strings.NewReader("archive"))} }

func TestServeEndsThoughNobodyReads(t *testing.T) {
	for name, want := range map[string]error{"the caller goes": errCallerGone, "the time is up": context.Canceled} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			input, caller := io.Pipe()
			defer caller.Close()
			unread, output := io.Pipe()
			defer unread.Close()
			served := make(chan error)
			go func() { served <- Serve(ctx, input, output, smallArchive()) }()
			// The rest of this write now blocks.
			must(unread.Read(make([]byte, 1)))
			if errors.Is(want, errCallerGone) {
				must(0, caller.Close())
			} else {
				cancel()
			}
			if err := <-served; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}

func TestServeSendsAllWhileTheCallerStays(t *testing.T) {
	input, caller := io.Pipe()
	defer caller.Close()
	var sent bytes.Buffer
	must(0, Serve(t.Context(), input, &sent, smallArchive()))
	if got := string(must(io.ReadAll(must(Receive(io.NopCloser(&sent)))))); got != "archive" {
		t.Errorf("received %q", got)
	}
}
