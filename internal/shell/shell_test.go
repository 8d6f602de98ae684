package shell

import "testing"

func TestQuoteOnlyWhereNeeded(t *testing.T) {
	for word, want := range map[string]string{
		"192.0.2.11:6443,api.example.com:6443": "192.0.2.11:6443,api.example.com:6443",
		"[2001:db8::1]:6443":                   "'[2001:db8::1]:6443'",
		"Ada O'Neil":                           `'Ada O'\''Neil'`,
		"$HOME":                                "'$HOME'",
		"":                                     "''",
	} {
		if got := Quote("--flag", word); got != "--flag "+want {
			t.Errorf("%q: got %s", word, got)
		}
	}
}
