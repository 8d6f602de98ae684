package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

// Limits on a document once its aliases are expanded.
const (
	maxDepth  = 64
	maxValues = 250_000
)

// parseYAML returns the one mapping in a file.
func parseYAML(data []byte) (*yaml.Node, *Problem) {
	documents, problem := parseDocuments(data)
	switch {
	case problem != nil:
		return nil, problem
	case len(documents) == 0:
		return nil, &Problem{Message: fmt.Sprintf("is empty; the least it needs is %q and %q", "apiVersion: "+APIVersion, "kind: "+Kind)}
	case len(documents) > 1:
		return nil, &Problem{Line: documents[1].Line, Message: "a second YAML document begins here, and a configuration is only one"}
	case documents[0].Kind != yaml.MappingNode:
		return nil, &Problem{Line: documents[0].Line, Message: fmt.Sprintf("is not a configuration, which begins %q", "apiVersion: "+APIVersion)}
	}
	return documents[0], nil
}

// parseDocuments returns a file's documents, but for the empty ones. They are safe to walk through their aliases.
func parseDocuments(data []byte) ([]*yaml.Node, *Problem) {
	if len(data) > MaxSize {
		return nil, &Problem{Message: "is larger than 4 MiB"}
	}
	text, problem := cleanText(data)
	if problem != nil {
		return nil, problem
	}
	documents, err := split(text)
	if err != nil {
		return nil, syntaxProblem(text, err)
	}
	left := budget{values: maxValues, bytes: 2 * MaxSize}
	for _, document := range documents {
		if problem := left.spend(document, 0); problem != nil {
			return nil, problem
		}
	}
	return documents, nil
}

// cleanText returns UTF-8 with Unix line ends and no byte-order mark.
func cleanText(data []byte) ([]byte, *Problem) {
	if len(data) >= 2 {
		little := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || data[0] != 0 && data[1] == 0
		big := bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0 && data[1] != 0
		if little || big {
			var err error
			if data, err = unicode.UTF16(unicode.Endianness(little), unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil {
				return nil, &Problem{Message: "is not valid UTF-16: " + err.Error()}
			}
		}
	}
	data = bytes.TrimLeft(data, "\uFEFF")
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) {
			return nil, &Problem{Line: number, Message: "is neither UTF-8 nor UTF-16; save the file as UTF-8"}
		}
	}
	return data, nil
}

func split(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 1 && !isNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxProblem(text []byte, err error) *Problem {
	match := syntaxError.FindStringSubmatch(err.Error())
	problem := &Problem{Message: "is not valid YAML: " + shorten(match[2])}
	problem.Line, _ = strconv.Atoi(match[1])
	if len(text) > 256<<10 {
		return problem
	}
	// The parser names the line where the enclosing block begins. The fault is in the first line that provokes it.
	lines := bytes.SplitAfter(text, []byte("\n"))
	first := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := split(bytes.Join(lines[:i+1], nil))
		return partErr != nil && partErr.Error() == err.Error()
	})
	problem.Line = first + 1
	switch line := lines[first]; {
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		problem.Message += "; indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		problem.Message += "; remove the Markdown fence"
	case bytes.Contains(line, []byte("*.")):
		problem.Message += "; put a name that begins with * in quotes"
	case bytes.Contains(line, []byte("]:")):
		problem.Message += "; put an address that begins with [ in quotes"
	}
	// YAML takes it for a letter, so the parser often stumbles only on a later line.
	if before, _, found := bytes.Cut(bytes.Join(lines[:first+1], nil), []byte("\u00a0")); found {
		problem.Message += fmt.Sprintf("; line %d has a no-break space, which only looks like a space", bytes.Count(before, []byte("\n"))+1)
	}
	return problem
}

// budget is what a walk may still visit. It stops alias bombs, and aliases that contain themselves.
type budget struct{ values, bytes int }

func (b *budget) spend(node *yaml.Node, depth int) *Problem {
	line := node.Line
	node = resolve(node)
	b.values--
	b.bytes -= len(node.Value)
	if depth > maxDepth {
		return &Problem{Line: line, Message: fmt.Sprintf("is nested more than %d levels deep", maxDepth)}
	}
	if b.values < 0 || b.bytes < 0 {
		return &Problem{Line: line, Message: fmt.Sprintf("has more than %d values or 8 MiB once its aliases are expanded", maxValues)}
	}
	for _, inner := range node.Content {
		if problem := b.spend(inner, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
