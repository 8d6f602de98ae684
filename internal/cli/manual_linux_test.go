package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock   = regexp.MustCompile("(?s)```.*?```")
	inlineCode    = regexp.MustCompile("`[^`]+`")
	quotedCommand = regexp.MustCompile("(?m)(?:^|`|\\$ |sudo |&& |\\| )bootstrap ([a-z][^`#|&>\n]*)")
	relativeLink  = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// manualPages returns the text of the README and the docs, by file.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	docs, _ := filepath.Glob("../../docs/*.md")
	reference, _ := filepath.Glob("../../docs/reference/*.md")
	pages := map[string]string{}
	for _, file := range slices.Concat([]string{"../../README.md"}, docs, reference) {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		pages[file] = string(text)
	}
	return pages
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root := Command()
	root.InitDefaultCompletionCmd()
	checked := 0
	for file, text := range manualPages(t) {
		code := inlineCode.FindAllString(fencedBlock.ReplaceAllString(text, ""), -1)
		for _, block := range fencedBlock.FindAllString(text, -1) {
			if !strings.HasPrefix(block, "```text") {
				code = append(code, strings.ReplaceAll(block, "\\\n", ""))
			}
		}
		for _, match := range quotedCommand.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			checked++
			command, rest, err := root.Find(strings.Fields(match[1]))
			// A word in capitals stands for any subcommand.
			if err != nil || !command.Runnable() && len(rest) > 0 && rest[0] != strings.ToUpper(rest[0]) {
				t.Errorf("%s: there is no command %q", file, match[1])
				continue
			}
			for _, word := range rest {
				name, _, _ := strings.Cut(word, "=")
				if name, isFlag := strings.CutPrefix(name, "--"); isFlag && name != "help" && command.Flag(name) == nil {
					t.Errorf("%s: %s has no flag --%s", file, command.CommandPath(), name)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no command in the manual")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manualPages(t)
	for file, text := range pages {
		for _, link := range relativeLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target := file
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(file), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if link[2] != "" && !slices.Contains(anchorsOf(pages[target]), link[2]) {
				t.Errorf("%s: %s has no heading #%s", file, target, link[2])
			}
		}
	}
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	for _, pattern := range []string{"../*/*.go", "../../pkg/*/*.go"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			source.Write(text)
		}
	}
	symptoms := regexp.MustCompile(`(?m)^\| [^|]*`).FindAllString(manualPages(t)["../../docs/troubleshooting.md"], -1)
	quotes := inlineCode.FindAllString(strings.Join(symptoms, "\n"), -1)
	if len(quotes) == 0 {
		t.Error("found no message")
	}
	for _, quote := range quotes {
		if message := strings.Trim(quote, "`"); !strings.HasPrefix(message, "kubectl") && !strings.Contains(source.String(), message) {
			t.Errorf("nothing says %q", message)
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}
