package proxy

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/lull"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/wake"
)

// gate holds back what clients send. The zero value is open.
type gate struct{ closed atomic.Pointer[closure] }

// closure is over when done is closed.
type closure struct {
	done <-chan struct{}
	end  context.CancelFunc
}

// close holds until open is called, or for limit.
func (g *gate) close(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	if earlier := g.closed.Swap(&closure{ctx.Done(), cancel}); earlier != nil {
		earlier.end()
	}
}

func (g *gate) open() {
	if c := g.closed.Swap(nil); c != nil {
		c.end()
	}
}

type gated struct {
	client io.Reader
	gate   *gate
}

func (g gated) Read(data []byte) (int, error) {
	n, err := g.client.Read(data)
	if c := g.gate.closed.Load(); c != nil {
		<-c.done
	}
	return n, err
}

// followLulls watches through the pool itself, which cuts the watch if its member falls silent.
func (p *Pool) followLulls(ctx context.Context, trust probe.Trust) {
	client := probe.NewClient(trust)
	for {
		p.mutex.Lock()
		several := len(p.servers) > 1 && p.firstReady() != nil
		p.mutex.Unlock()
		pause := readyProbe
		if several {
			pause = outageProbe
			// It ends with every hand-over of that member.
			_ = lull.Follow(ctx, client, fmt.Sprintf("https://127.0.0.1:%d", layout.ProxyEtcdPort), func(begins bool) {
				if begins {
					p.gate.close(ctx, lull.Limit)
				} else {
					p.gate.open()
				}
			})
		}
		if !wake.Pause(ctx, pause) {
			return
		}
	}
}
