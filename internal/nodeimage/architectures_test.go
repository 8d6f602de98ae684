package nodeimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeHeaders writes programs that have an ELF header and nothing else.
func writeHeaders(t *testing.T, dir string, machine elf.Machine, names ...string) {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Type: uint16(elf.ET_EXEC)}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var file bytes.Buffer
	err := errors.Join(binary.Write(&file, binary.LittleEndian, header), os.MkdirAll(dir, 0o700))
	for _, name := range names {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), file.Bytes(), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestProgramsAreKnownByTheirArchitecture(t *testing.T) {
	release, other := t.TempDir(), t.TempDir()
	writeHeaders(t, filepath.Join(release, "linux-s390x"), elf.EM_S390, names...)
	writeHeaders(t, other, elf.EM_RISCV, names...)
	found, _, err := FindAll([]string{release, other})
	if err != nil || len(found) != 2 || found["riscv64"].Dir != other || filepath.Base(found["s390x"].Dir) != "linux-s390x" {
		t.Fatalf("%v, %v", found, err)
	}
	writeHeaders(t, other, elf.EM_S390, "proxy")
	if _, _, err := FindAll([]string{other}); err == nil || !strings.Contains(err.Error(), "proxy is built for S390, and not for riscv64") {
		t.Errorf("got %v", err)
	}
}
