// Package dnstest is a name server on loopback, for unit tests of what resolves names.
package dnstest

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// Server gives every name the same records.
type Server struct {
	Address netip.AddrPort
	records atomic.Pointer[[]string]
}

// Start returns a server that knows no name yet, and lasts as long as the test.
func Start(t *testing.T) *Server {
	t.Helper()
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: netip.MustParseAddrPort(socket.LocalAddr().String())}
	s.Set()
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = socket.Close(); serving.Wait() })
	serving.Go(func() {
		for packet := make([]byte, 1500); ; {
			n, client, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(s.answer(packet[:n]), client)
		}
	})
	return s
}

// Set replaces the A and AAAA records.
func (s *Server) Set(addresses ...string) { s.records.Store(&addresses) }

// Resolver asks this server and no other.
func (s *Server) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.Address.String())
	}}
}

func (s *Server) answer(packet []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(packet) != nil || len(message.Questions) != 1 {
		return nil
	}
	question, records := message.Questions[0], *s.records.Load()
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	if len(records) == 0 {
		message.RCode = dnsmessage.RCodeNameError
	}
	for _, record := range records {
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
		switch address := netip.MustParseAddr(record); {
		case address.Is4() && question.Type == dnsmessage.TypeA:
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
		case address.Is6() && question.Type == dnsmessage.TypeAAAA:
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}})
		}
	}
	packet, _ = message.Pack()
	return packet
}
