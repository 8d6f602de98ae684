// Package lull has every proxy hold the API servers' requests for a moment while etcd changes its leader.
//
// etcd drops a write that reaches it during the change, and an API server does not send it again.
// The signal is a key in etcd itself, reached through its JSON gateway, since baton and the proxy link no gRPC.
package lull

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/wake"
)

const (
	// Limit ends a lull whose caller has died. It is shorter than the time that an API server gives its etcd check.
	Limit = 1500 * time.Millisecond
	// settle lets the proxies hear of the lull, and the writes that are under way finish.
	settle      = 250 * time.Millisecond
	callTimeout = time.Second
)

var key = fmt.Sprintf(`{"key":%q}`, base64.StdEncoding.EncodeToString([]byte("/keelson/lull")))

// Around makes a change during a lull, or without one if the member at url takes no writes.
func Around(ctx context.Context, client probe.Client, url string, change func() error) error {
	call := func(method string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		_, err := client.Call(ctx, http.MethodPost, url+"/v3/kv/"+method, strings.NewReader(key))
		return err
	}
	if call("put") == nil {
		defer func() { _ = call("deleterange") }()
		wake.Pause(ctx, settle)
	}
	return change()
}

// Follow says when each lull begins and ends, until the connection breaks or ctx ends.
func Follow(ctx context.Context, client probe.Client, url string, tell func(begins bool)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v3/watch", strings.NewReader(`{"create_request":`+key+`}`))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	for stream := json.NewDecoder(response.Body); ; {
		var message struct {
			Result struct {
				Events []struct {
					Type string `json:"type"`
				} `json:"events"`
			} `json:"result"`
		}
		if err := stream.Decode(&message); err != nil {
			return err
		}
		for _, event := range message.Result.Events {
			tell(event.Type != "DELETE")
		}
	}
}
