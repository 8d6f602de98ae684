package cri

import (
	"io"
	"os"
	"strings"

	"keelson.dev/keelson/internal/layout"
)

// logTail is how much of a log's end LastLines reads.
const logTail = 256 << 10

// LastLines returns at most the last n lines that a container wrote, without the runtime's prefixes.
func LastLines(root layout.Root, logPath string, n int) ([]string, error) {
	file, err := os.Open(root.Path(logPath))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	offset := max(0, info.Size()-logTail)
	data, err := io.ReadAll(io.NewSectionReader(file, offset, logTail))
	if err != nil {
		return nil, err
	}
	text := string(data)
	if offset > 0 {
		_, text, _ = strings.Cut(text, "\n")
	}
	lines := parseLog(text)
	return lines[max(0, len(lines)-max(0, n)):], nil
}

// parseLog reads records of the form "TIME STREAM TAG TEXT", where the tag P marks a part of a line.
func parseLog(text string) []string {
	var lines []string
	partial := map[string]string{}
	for record := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(record, "\n"), " ", 4)
		if len(fields) < 4 {
			continue
		}
		stream, tag := fields[1], fields[2]
		partial[stream] += fields[3]
		if !strings.HasPrefix(tag, "P") {
			lines = append(lines, partial[stream])
			delete(partial, stream)
		}
	}
	for _, stream := range []string{"stdout", "stderr"} {
		if rest := partial[stream]; rest != "" {
			lines = append(lines, rest)
		}
	}
	return lines
}
