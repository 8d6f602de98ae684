package nodeimage

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/internal/version"
)

// FindAll locates this build's programs for every architecture at hand: in the given directories, then where Find looks,
// and in the subdirectories linux-ARCH of all those. Programs that cannot run here are not asked for their version.
// The evidence says why other directories were passed over.
func FindAll(given []string) (found map[string]Programs, evidence []string, _ error) {
	beside, err := ownDir()
	if err != nil {
		return nil, nil, err
	}
	found = map[string]Programs{}
	for _, dir := range given {
		if problems, fits := search(dir, found); !fits {
			return nil, nil, fmt.Errorf("%s does not hold the node programs of Keelson %s\n  %s", dir, version.Version, strings.Join(problems, "\n  "))
		}
	}
	for _, dir := range installDirs(beside) {
		problems, _ := search(dir, found)
		evidence = append(evidence, problems...)
	}
	return found, evidence, nil
}

func search(dir string, found map[string]Programs) (problems []string, fits bool) {
	subdirs, _ := filepath.Glob(filepath.Join(dir, "linux-*"))
	for _, dir := range append([]string{dir}, subdirs...) {
		programs := Programs{Dir: dir}
		architecture := Architecture(programs.Path("baton"))
		own := programs.problems(architecture)
		if len(own) == 0 && architecture == "" {
			own = []string{dir + " has programs for an architecture that Keelson does not know"}
		}
		if problems = append(problems, own...); len(own) > 0 {
			continue
		}
		if _, taken := found[architecture]; !taken {
			found[architecture] = programs
		}
		fits = true
	}
	return problems, fits
}

// Architecture returns the name that Go has for a Linux program's architecture, or "" if the file is no such program.
func Architecture(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	for architecture, machine := range machines {
		if machine == file.Machine {
			return architecture
		}
	}
	return ""
}
