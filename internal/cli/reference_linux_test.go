package cli

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the generated files")

const referenceIntroduction = `<!-- Generated: go test ./internal/cli -run TestGenerated -update -->

# Command reference

The same text as each command's ` + "`--help`" + `. The exit status is 0 for done, 1 for failed or refused, and 2 for wrong usage
or an invalid configuration. Results go to standard output, and progress to standard error.

| Command | Does |
|---|---|
`

// TestGenerated runs on Linux, since only that build has every command.
func TestGenerated(t *testing.T) {
	const file = "../../docs/reference/commands.md"
	want := referencePage(Command())
	if *update {
		if err := os.WriteFile(file, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	have, err := os.ReadFile(file)
	if difference := diff.Diff(file, have, "generated", want); err != nil || difference != nil {
		t.Errorf("%s is stale (%v):\n%s\nrun: go test ./internal/cli -run TestGenerated -update", file, err, difference)
	}
}

func referencePage(root *cobra.Command) []byte {
	index, sections := bytes.NewBufferString(referenceIntroduction), &bytes.Buffer{}
	for _, command := range runnableUnder(root) {
		name := strings.TrimPrefix(command.CommandPath(), root.Name()+" ")
		fmt.Fprintf(index, "| [`%s`](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), markdownCell(command.Short))
		fmt.Fprintf(sections, "\n## %s\n\n```text\n%s %s\n\n%s\n", name, command.Parent().CommandPath(), command.Use, cmp.Or(command.Long, command.Short+"."))
		if command.Example != "" {
			fmt.Fprintf(sections, "\n%s\n", command.Example)
		}
		sections.WriteString("```\n" + flagTable(command))
	}
	index.WriteString("\n`bootstrap completion SHELL` prints completions for bash, zsh, fish or PowerShell.\n")
	return slices.Concat(index.Bytes(), sections.Bytes())
}

func runnableUnder(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		if !command.IsAvailableCommand() {
			continue
		}
		if command.Runnable() {
			all = append(all, command)
		}
		all = append(all, runnableUnder(command)...)
	}
	return all
}

func flagTable(command *cobra.Command) string {
	var rows strings.Builder
	row := func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name, preset := strings.TrimSpace("--"+f.Name+" "+value), ""
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			preset = "`" + f.DefValue + "`"
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", strings.ReplaceAll(name, "|", `\|`), preset, markdownCell(usage))
	}
	command.LocalFlags().VisitAll(row)
	command.InheritedFlags().VisitAll(row)
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n|---|---|---|\n" + rows.String()
}

var markdownCell = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "$", `\$`, "~", `\~`, "\n", " ").Replace
