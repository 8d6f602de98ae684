package token

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func sample(t *testing.T, role Role) Token {
	t.Helper()
	made, err := New(strings.Repeat("ab", 32), role, time.Unix(1800000000, 1))
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestTextRoundTrips(t *testing.T) {
	for _, role := range Roles() {
		made := sample(t, role)
		if got, err := Parse(" " + made.Text() + "\n"); err != nil || got != made {
			t.Errorf("%s: got %#v, %v", role, got, err)
		}
		if made.Expires.Unix() != 1800000001 {
			t.Errorf("the expiry was not rounded up: %v", made.Expires)
		}
		if strings.Contains(fmt.Sprint(made), made.Secret) {
			t.Error("printing a token shows its secret")
		}
	}
}

func TestEverySlipIsNoticedAndNotQuoted(t *testing.T) {
	made := sample(t, Worker)
	text := made.Text()
	for i := range text {
		for _, slip := range []string{text[:i], text[:i] + text[i+1:], text[:i] + "Z" + text[i+1:]} {
			if _, err := Parse(slip); err == nil || !strings.Contains(err.Error(), "mistyped") || strings.Contains(err.Error(), made.Secret) {
				t.Fatalf("%q: got %v", slip, err)
			}
		}
	}
}

func TestOtherFormats(t *testing.T) {
	made := sample(t, Worker)
	body := made.Text()[:strings.LastIndex(made.Text(), ".")]
	signed := func(body string) string { return body + "." + checksum(body) }
	if got, err := Parse(signed(body + ".later")); err != nil || got != made {
		t.Errorf("a further field: got %#v, %v", got, err)
	}
	for text, want := range map[string]string{
		made.Bearer(): "bare bootstrap token",
		signed(strings.Replace(body, "keelson1", "keelson2", 1)): "format keelson2",
		signed(strings.Replace(body, ".worker.", ".edge.", 1)):   `role "edge"`,
		signed("keelson1.short"):                                 "not a Keelson join token",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseID(t *testing.T) {
	made := sample(t, "etcd")
	for _, text := range []string{made.ID, made.Text()} {
		if id, err := ParseID(text); err != nil || id != made.ID {
			t.Errorf("got %q, %v", id, err)
		}
	}
	if _, err := ParseID("../x"); err == nil {
		t.Error("a path passed for an ID")
	}
}

func TestParseRole(t *testing.T) {
	for text, want := range map[string]Role{
		"worker": Worker, "control-plane": "control-plane", "etcd": "etcd", "api": "api", "api-server": "api", "master": "", "": "",
	} {
		if got, known := ParseRole(text); got != want || known != (want != "") || got.Server().Word() != strings.TrimPrefix(string(want), "worker") {
			t.Errorf("%q: got %q, %t", text, got, known)
		}
	}
}
