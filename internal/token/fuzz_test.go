package token

import (
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add(format + ".abcdef.0123456789abcdef.worker.1800000000." + strings.Repeat("ab", 32))
	f.Add(family + "9.abcdef.0123456789abcdef")
	f.Add("abcdef.0123456789abcdef")
	f.Fuzz(func(t *testing.T, body string) {
		// Without a right checksum, no input would get past the first check.
		for _, text := range []string{body, body + "." + checksum(body)} {
			parsed, err := Parse(text)
			if err != nil {
				continue
			}
			if again, err := Parse(parsed.Text()); err != nil || again != parsed {
				t.Fatalf("%q is read as %q, and that as %q: %v", text, parsed.Text(), again.Text(), err)
			}
			if !strings.Contains(text, "."+parsed.Bearer()+"."+string(parsed.Role)+".") {
				t.Fatalf("%q does not say %q", text, parsed.Text())
			}
		}
	})
}
