package board

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/flock"
)

const (
	ownerByte = 0
	aliveByte = 1
)

// ErrTaken means that another process is the same contender.
var ErrTaken = errors.New("another process has this place on the board")

// Seat is one contender's place on a board. It ends with the process, however that ends.
type Seat struct {
	board Board
	id    string
	lock  *os.File
	// baton stays open between tries, because closing it would wake every other contender.
	baton *os.File
}

// Join takes a place, and returns what the contender now says about itself.
func (b Board) Join(role baton.Role, key string) (*Seat, baton.Contender, error) {
	me := baton.Contender{Role: role, Key: key}
	if role == baton.Checkpoint {
		me.Revision = key
	}
	seat, err := b.own(me.ID())
	if err != nil {
		return nil, me, err
	}
	if earlier, err := read[baton.Contender](filepath.Join(b.dir, seat.id+stateSuffix)); err == nil {
		me = earlier
	}
	me = baton.Resume(me, Now())
	if err = seat.Publish(me); err == nil {
		err = lockByte(seat.lock, aliveByte)
	}
	if err == nil {
		// Nobody is woken by a lock, so say it again now that it counts.
		err = seat.Publish(me)
	}
	if err != nil {
		seat.Leave()
		return nil, me, err
	}
	return seat, me, nil
}

func (b Board) own(id string) (*Seat, error) {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(b.dir, id+lockSuffix)
	lock, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = lockByte(lock, ownerByte)
	// Forget may have removed the file between the open and the lock.
	opened, _ := lock.Stat()
	if named, _ := os.Stat(path); err != nil || !os.SameFile(opened, named) {
		return nil, errors.Join(fmt.Errorf("%s: %w", id, ErrTaken), lock.Close())
	}
	return &Seat{board: b, id: id, lock: lock}, nil
}

// Forget removes what a dead contender left. It leaves a living one alone.
func (b Board) Forget(dead baton.Contender) error {
	seat, err := b.own(dead.ID())
	if err != nil {
		return err
	}
	defer seat.Leave()
	return errors.Join(os.Remove(filepath.Join(b.dir, seat.id+stateSuffix)), os.Remove(seat.lock.Name()))
}

// Publish replaces what the contender says about itself.
func (s *Seat) Publish(me baton.Contender) error {
	return write(filepath.Join(s.board.dir, s.id+stateSuffix), me)
}

// TryTake returns the locked baton, or nil if another has it. The lock lasts until every copy of the file is closed.
func (s *Seat) TryTake() (*os.File, error) {
	if s.baton == nil {
		file, err := os.OpenFile(filepath.Join(s.board.dir, batonFile), os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return nil, err
		}
		s.baton = file
	}
	if taken, err := flock.Try(s.baton); !taken {
		return nil, err
	}
	held := s.baton
	s.baton = nil
	return held, nil
}

// Leave gives up the place. What the contender last said stays readable.
func (s *Seat) Leave() {
	if s.baton != nil {
		_ = s.baton.Close()
	}
	_ = s.lock.Close()
}

func lockByte(file *os.File, offset int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
}

// lockedElsewhere asks without taking the lock, which would look like a contender to a third party.
func lockedElsewhere(path string, offset int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
