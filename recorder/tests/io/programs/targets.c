// Uses a file, a pipe and sockets. Prints the TCP and UDP ports.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define PHASE __attribute__((noipa)) static int
#define ADDRESS(it) (struct sockaddr *)&it

static char buffer[64];

PHASE use_file(void) {
    FILE *file = fopen("data.txt", "w");
    fputs("confidential", file);
    fclose(file);
    return access("./missing", R_OK) == 0;
}

PHASE reuse_descriptor(void) {
    int zero = open("/dev/zero", O_RDWR), null = open("/dev/null", O_RDWR);
    int moved = write(zero, buffer, 1);
    dup2(null, zero);
    return moved + write(zero, buffer, 2) != 3;
}

PHASE wait_for_pipe(int pipe) { return poll(&(struct pollfd){pipe, POLLIN, 0}, 1, 50) != 0; }

static int bound(int type, struct sockaddr_in *address) {
    int server = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bind(server, (struct sockaddr *)address, sizeof *address);
    getsockname(server, (struct sockaddr *)address, &(socklen_t){sizeof *address});
    listen(server, 1);
    printf("%d ", ntohs(address->sin_port));
    return server;
}

PHASE use_tcp(int server, int client, struct sockaddr_in address) {
    connect(client, ADDRESS(address), sizeof address);
    int accepted = accept(server, 0, 0);
    return write(client, buffer, 5) != 5 || read(accepted, buffer, 64) != 5;
}

PHASE use_udp(int client, struct sockaddr_in address) {
    return sendto(client, buffer, 7, 0, ADDRESS(address), sizeof address) != 7;
}

int main(void) {
    struct sockaddr_in tcp, udp;
    int ends[2], server = bound(SOCK_STREAM, &tcp);
    bound(SOCK_DGRAM, &udp);
    return use_file() || reuse_descriptor() || pipe(ends) || wait_for_pipe(ends[0]) ||
           use_tcp(server, socket(AF_INET, SOCK_STREAM, 0), tcp) ||
           use_udp(socket(AF_INET, SOCK_DGRAM, 0), udp);
}
