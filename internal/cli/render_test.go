package cli

import (
	"strings"
	"testing"

	"keelson.dev/keelson/pkg/render"
)

func TestTheNextCommandCanBePasted(t *testing.T) {
	var out strings.Builder
	if err := printRendered(&out, render.Result{Dir: "my assets"}); err != nil || !strings.HasSuffix(out.String(), "bootstrap start --asset-dir 'my assets'\n") {
		t.Errorf("%v, after:\n%s", err, &out)
	}
}
