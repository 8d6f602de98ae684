package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// DeleteNFTable removes the IPv4 and IPv6 nftables tables of this name. A missing table is no error.
// It speaks netlink, because a host need not have the nft program: kube-proxy's image brings its own.
func DeleteNFTable(name string) error {
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		err := changeNFTable(unix.NFT_MSG_DELTABLE, family, name)
		absent := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPROTONOSUPPORT)
		if err != nil && !absent {
			return fmt.Errorf("delete nftables table %s: %w", name, err)
		}
	}
	return nil
}

// changeNFTable sends one message about a table, inside the batch that nftables requires.
func changeNFTable(message int, family uint8, name string) error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	defer unix.Close(socket)

	boundary := func(kind int) []byte {
		request := nl.NewNetlinkRequest(kind, 0)
		request.AddRawData([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES})
		return request.Serialize()
	}
	change := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|message, unix.NLM_F_ACK)
	change.AddData(&nl.Nfgenmsg{NfgenFamily: family, Version: unix.NFNETLINK_V0})
	change.AddData(nl.NewRtAttr(unix.NFTA_TABLE_NAME, nl.ZeroTerminated(name)))
	batch := slices.Concat(boundary(unix.NFNL_MSG_BATCH_BEGIN), change.Serialize(), boundary(unix.NFNL_MSG_BATCH_END))
	if err := unix.Sendto(socket, batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}

	// The kernel has answered by the time the send returns.
	buffer := make([]byte, 4096)
	n, _, err := unix.Recvfrom(socket, buffer, unix.MSG_DONTWAIT)
	if err != nil {
		return err
	}
	replies, err := syscall.ParseNetlinkMessage(buffer[:n])
	if err != nil || len(replies) == 0 || replies[0].Header.Type != unix.NLMSG_ERROR || len(replies[0].Data) < 4 {
		return errors.New("the kernel's answer is not an acknowledgement")
	}
	if code := int32(binary.NativeEndian.Uint32(replies[0].Data)); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
