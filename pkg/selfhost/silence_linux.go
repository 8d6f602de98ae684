package selfhost

import (
	"context"
	"crypto/x509"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// demandSilence asks at once for a member's own data, which is not at rest while other servers live. For a snapshot it
// leaves that to lastSilence, so that nobody stops a cluster for a recovery that is then refused.
func (r *recoverer) demandSilence(ctx context.Context, ports []string, dir string) error {
	if r.options.Open == nil {
		return r.silence(ctx, ports, dir)
	}
	r.unasked = append(r.unasked, ports...)
	return nil
}

// lastSilence only warns in a dry run, which can thus prove a snapshot while the cluster still runs.
func (r *recoverer) lastSilence(ctx context.Context) error {
	if len(r.unasked) == 0 {
		return nil
	}
	err := r.silence(ctx, r.unasked, r.journal.material())
	if err == nil || !r.options.DryRun {
		return err
	}
	warning := "without --dry-run, this would be refused: " + err.Error()
	r.journal.Report.Warnings = append(r.journal.Report.Warnings, warning)
	r.progress.Note("warning: " + warning)
	return nil
}

// silence refuses while a server answers that has the CA in dir, or either that directory's or this machine's CA for etcd.
func (r *recoverer) silence(ctx context.Context, ports []string, dir string) error {
	var authorities []*x509.Certificate
	for _, file := range []string{filepath.Join(dir, render.CA.Cert()), filepath.Join(dir, render.EtcdCA.Cert()), filepath.Join(dir, oldEtcdCA), layout.PKI + "/etcd/ca.crt"} {
		data, _ := os.ReadFile(file)
		if certs, err := pki.ParseCerts(data); err == nil {
			authorities = append(authorities, certs[0])
		}
	}
	r.progress.Detail("asking whether a former server answers")
	return recovery.Silence(ctx, slices.DeleteFunc(ports, func(port string) bool {
		at, err := netip.ParseAddrPort(port)
		return err == nil && isLocal(at.Addr())
	}), authorities)
}
