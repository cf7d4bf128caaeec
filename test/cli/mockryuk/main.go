// Command mockryuk is a worst-case mock of Ryuk, the Testcontainers reaper: it acknowledges one client's filters,
// removes nothing, and exits when that client disconnects.
package main

import (
	"bufio"
	"io"
	"log"
	"net"
)

func main() {
	listener, err := net.Listen("tcp", ":8080") //nolint:gosec // it runs in its own container, like Ryuk
	if err != nil {
		log.Fatal(err)
	}
	log.Print("Started")
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		// A readiness probe sends no data.
		if _, err := bufio.NewReader(conn).ReadString('\n'); err == nil {
			_, _ = io.WriteString(conn, "ACK\n")
			_, _ = io.Copy(io.Discard, conn)
			return
		}
	}
}
