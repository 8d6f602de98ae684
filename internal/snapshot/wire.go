package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"
)

// wireVersion is that of a Request and of its answer.
const wireVersion = 1

// Request is the standard input of a node's snapshot subcommand.
type Request struct {
	Version int `json:"version"`
	Order
	// Keep asks the checkpointer to leave the snapshot on its node, and to answer with a snapshotplan.Saved.
	Keep bool `json:"keep,omitempty"`
	// Spare holds texts that name the snapshots which Keep must not delete.
	Spare []string `json:"spare,omitempty"`
	// List asks the controller what the destination holds, in place of saving a snapshot there.
	List bool `json:"list,omitempty"`
	// Timeout ends the work even if nobody notices that the caller has gone.
	Timeout time.Duration `json:"timeout"`
}

// Encode returns the request as ReadRequest takes it.
func (r Request) Encode() []byte {
	r.Version = wireVersion
	data, _ := json.Marshal(r) // it cannot fail for this type
	return data
}

// ReadRequest reads one request, without waiting for the end of the input.
func ReadRequest(input io.Reader) (request Request, _ error) {
	if err := json.NewDecoder(input).Decode(&request); err != nil {
		return request, fmt.Errorf("read the request: %w", err)
	}
	if request.Version != wireVersion {
		return request, fmt.Errorf("the request has format version %d, and this node reads version %d\n  use a bootstrap of the cluster's own version", request.Version, wireVersion)
	}
	return request, nil
}

var errCallerGone = errors.New("the caller closed its input before it had the whole snapshot")

// Serve is Send for as long as ctx lasts and the caller holds its input open. Once the caller has gone, containerd
// neither reads nor closes the output: a write would block for ever, and etcd would keep the snapshot's pages.
// Such a write is left behind, so the program should exit.
func Serve(ctx context.Context, input io.Reader, out io.Writer, archive *Archive) error {
	ended := make(chan error, 2)
	go func() {
		_, _ = io.Copy(io.Discard, input) // an error is an end too
		ended <- errCallerGone
	}()
	go func() { ended <- Send(out, archive) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Send writes the manifest on a line, the archive in pieces that each follow their length, a length of zero,
// and the archive's SHA-256. An exec stream can end early and still report success, and the receiver,
// who has no key, could not otherwise tell.
func Send(out io.Writer, archive *Archive) error {
	if archive.Plain {
		return errors.New("a snapshot leaves its node only encrypted")
	}
	if err := json.NewEncoder(out).Encode(archive.Manifest); err != nil {
		return err
	}
	sum, piece := sha256.New(), make([]byte, 4+128<<10)
	for {
		n, err := archive.Read(piece[4:])
		if n > 0 {
			sum.Write(piece[4 : 4+n])
			binary.BigEndian.PutUint32(piece, uint32(n))
			if _, err := out.Write(piece[:4+n]); err != nil {
				return err
			}
		}
		if err == io.EOF {
			_, err = out.Write(sum.Sum(make([]byte, 4)))
			return err
		} else if err != nil {
			return err
		}
	}
}

// ErrCutShort means that a snapshot did not arrive whole from its node.
var ErrCutShort = errors.New("the stream from the node broke off")

// Receive is the other end of Send. Closing the archive closes in.
func Receive(in io.ReadCloser) (*Archive, error) {
	r := &receiver{in: bufio.NewReader(in), Closer: in, sum: sha256.New()}
	line, err := r.in.ReadBytes('\n')
	if err != nil {
		return nil, cutShort(err)
	}
	archive := &Archive{ReadCloser: r}
	if err := json.Unmarshal(line, &archive.Manifest); err != nil {
		return nil, fmt.Errorf("the node's answer is not a snapshot: %w", err)
	}
	return archive, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutShort
	}
	return err
}

type receiver struct {
	in *bufio.Reader
	io.Closer
	sum hash.Hash
	// left is what remains of the current piece.
	left uint32
	err  error
}

func (r *receiver) Read(buffer []byte) (int, error) {
	if r.left == 0 && r.err == nil {
		r.err = r.nextPiece()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.in.Read(buffer[:min(uint64(len(buffer)), uint64(r.left))])
	r.sum.Write(buffer[:n])
	r.left, r.err = r.left-uint32(n), cutShort(err)
	return n, r.err
}

func (r *receiver) nextPiece() error {
	if err := binary.Read(r.in, binary.BigEndian, &r.left); err != nil || r.left > 0 {
		return cutShort(err)
	}
	claimed := make([]byte, sha256.Size)
	if _, err := io.ReadFull(r.in, claimed); err != nil {
		return cutShort(err)
	}
	if !bytes.Equal(claimed, r.sum.Sum(nil)) {
		return errors.New("the snapshot changed on its way from the node")
	}
	return io.EOF
}
