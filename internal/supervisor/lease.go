package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/probe"
)

// freeLease clears a leader Lease that an earlier copy of the program left in this host's name, which
// saves the 15 s that it would take to expire. Holding the baton shows that no such copy still runs.
func freeLease(ctx context.Context, client probe.Client, server string, name component.Name) error {
	url := server + "/apis/coordination.k8s.io/v1/namespaces/" + component.Namespace + "/leases/" + string(name)
	body, err := client.Call(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// Raw fields carry what this build does not know, and the resource version that makes the update safe.
	var lease, spec map[string]json.RawMessage
	if err := json.Unmarshal(body, &lease); err != nil {
		return err
	}
	if err := json.Unmarshal(lease["spec"], &spec); err != nil {
		return err
	}
	var holder string
	_ = json.Unmarshal(spec["holderIdentity"], &holder) // absent when nobody holds it
	host, err := os.Hostname()
	if err != nil || !strings.HasPrefix(holder, host+"_") {
		return err
	}
	spec["holderIdentity"] = json.RawMessage(`""`)
	if lease["spec"], err = json.Marshal(spec); err != nil {
		return err
	}
	if body, err = json.Marshal(lease); err != nil {
		return err
	}
	_, err = client.Call(ctx, http.MethodPut, url, bytes.NewReader(body))
	return err
}
