package supervisor

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

func TestOnlyKeelsonsAuditLogIsDivertedAndOnlyWhenItCannotBeOpened(t *testing.T) {
	root := layout.Root(t.TempDir())
	expect := func(want string, command ...string) {
		t.Helper()
		if got, _ := divertAudit(root, command); !slices.Contains(got, auditFlag+want) {
			t.Errorf("%q became %q", command, got)
		}
	}
	expect("-", auditFlag+layout.AuditLog)
	expect("/own", auditFlag+"/own")
	expect(layout.AuditLog, auditFlag+layout.AuditLog, "--audit-log-mode=blocking-strict")
	if err := os.MkdirAll(root.Path(path.Dir(layout.AuditLog)), 0o700); err != nil {
		t.Fatal(err)
	}
	expect(layout.AuditLog, auditFlag+layout.AuditLog)
}

func TestASilentMemberIsHungUnlessItIsWritingItsCopy(t *testing.T) {
	root := layout.Root(t.TempDir())
	profile, copied := ProfileOf(root, component.Etcd, nil), root.Path(layout.EtcdData, "member/snap/db.tmp.123")
	judge := func() health {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		// It answers once, and then no more.
		var answer error
		profile.Live = func(context.Context) error { return answer }
		profile.Ready = func(context.Context) error {
			defer func() { answer = errors.New("no answer") }()
			return answer
		}
		m := &monitor{profile: profile}
		m.changed = func() {
			if m.state.ready {
				cancel()
			}
		}
		m.run(ctx)
		return m.read()
	}
	if err := durable.WriteFile(copied, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := judge(); got.hung || !got.excused || got.ailingFor() != 0 {
		t.Errorf("while it copies: %+v", got)
	}
	if err := os.Chtimes(copied, time.Time{}, time.Now().Add(-copyPatience)); err != nil {
		t.Fatal(err)
	}
	if got := judge(); !got.hung || got.excused {
		t.Errorf("with an abandoned copy: %+v", got)
	}
}
