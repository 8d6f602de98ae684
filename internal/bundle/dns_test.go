package bundle

import (
	"bytes"
	"testing"
)

func TestTheDigestOfDNSCredentialsIsRemoved(t *testing.T) {
	got, err := redacted([]byte("api: {dns: {provider: rfc2136, zone: kept, credentials: {digest: hunter2}}}"))
	if err != nil || bytes.Contains(got, []byte("hunter2")) || !bytes.Contains(got, []byte("kept")) {
		t.Errorf("%s, %v", got, err)
	}
}
