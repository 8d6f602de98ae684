package selfhost

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/internal/shell"
)

func (j *journal) describe(m material, data opened) {
	report := &j.Report
	report.Node, report.Address, report.Kubeconfig = j.Node.Name, j.Node.Address, layout.AdminKubeconfig
	report.Source, report.Taken = cmp.Or(m.name, layout.EtcdData), m.taken
	report.Objects, report.Secrets = data.contents.Objects, data.contents.Secrets
	report.Others, report.Warnings, report.Images = others(j.Plan, j.Node.Address), j.Plan.Warnings, map[string]string{}
	for name, image := range j.Plan.Images {
		report.Images[string(name)] = image
	}
	if data.ownKeys {
		report.Warnings = append(report.Warnings, "the encryption key in "+m.keysFrom+" has been rotated since, so this machine's own is used")
	}
	if count := data.contents.BehindKMS; count > 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%d objects were not decrypted, since only your KMS plug-in can do that; it must run on this machine", count))
	}
	if damaged := data.contents.Damaged; len(damaged) > 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%d values are not Kubernetes objects; the first is %s", len(damaged), damaged[0]))
	}
	if exists(ownMember) {
		report.Aside = append(report.Aside, j.dataAside())
	}
	if exists(layout.EventsData + "/member") {
		report.Aside = append(report.Aside, filepath.Join(layout.EventsData, layout.AsidePrefix+j.ID))
	}
	if exists(layout.State) {
		report.Aside = append(report.Aside, j.filesAside())
	}
}

// others says what each machine of the plan has to do.
func others(plan recovery.Plan, master netip.Addr) []OtherNode {
	nodes := []OtherNode{}
	for _, worker := range plan.Workers {
		join := shell.Quote("bootstrap", "join", netip.AddrPortFrom(master, layout.APIPort).String())
		nodes = append(nodes, OtherNode{Name: worker.Name, Address: worker.Address, Command: join})
	}
	for _, server := range plan.Former {
		node := OtherNode{Name: server.Name, Address: server.Address, Command: "bootstrap reset"}
		for _, role := range server.Roles {
			node.Roles = append(node.Roles, string(role))
		}
		if len(server.Roles) > 0 {
			node.Invite = shell.Quote("bootstrap", "token", "create", "--role", server.Roles[0].Word(), "--node", server.Name)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// show says what the data will make of the cluster, before anybody is asked to agree.
func (r *recoverer) show() {
	report := r.journal.Report
	source := report.Source
	if !report.Taken.IsZero() {
		source += ", taken at " + report.Taken.UTC().Format(time.RFC3339)
	}
	r.progress.Note(fmt.Sprintf("%s: revision %d, %d objects, %d Secrets decrypted", source, report.Revision, report.Objects, report.Secrets))
	for _, name := range component.BootPath() {
		if image := report.Images[string(name)]; image != "" {
			r.progress.Note(fmt.Sprintf("  %-24s %s", name, image))
		}
	}
	for _, warning := range report.Warnings {
		r.progress.Note("warning: " + warning)
	}
}
