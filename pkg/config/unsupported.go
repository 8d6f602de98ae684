package config

// refuseUnsupported refuses the valid settings that this release would not carry out. Ignoring one would
// give a cluster that differs from its file. A row goes when its feature arrives.
func (p *parser) refuseUnsupported() {
	for _, row := range []struct {
		used                  bool
		field, value, instead string
	}{
		{p.HTTPProxy != nil, "httpProxy", "", "set the proxy in containerd's environment"},
	} {
		if row.used {
			p.problems = append(p.problems, p.ProblemAt(row.field, row.value, "is not supported by this release; %s", row.instead))
		}
	}
}
