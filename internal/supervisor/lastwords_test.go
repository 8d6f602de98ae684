package supervisor

import (
	"slices"
	"strings"
	"testing"
)

func TestLastWords(t *testing.T) {
	for _, test := range []struct{ writes, want []string }{
		{[]string{"one li", "ne\n\n", "unfinished"}, []string{"one line", "unfinished"}},
		{[]string{strings.Repeat("x", lineLimit-1) + "é", "more\nnext\n"}, []string{strings.Repeat("x", lineLimit-1), "next"}},
		{
			[]string{"error\nUsage:\n", strings.Repeat("flag\n", 100), "end\n"},
			slices.Concat([]string{"error", "Usage:", "..."}, slices.Repeat([]string{"flag"}, lastLines-1), []string{"end"}),
		},
	} {
		var words lastWords
		for _, text := range test.writes {
			_, _ = words.Write([]byte(text))
		}
		if got := words.lines(); !slices.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
