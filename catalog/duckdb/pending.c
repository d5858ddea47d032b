#include <stdbool.h>
#include <unistd.h>

enum { READY, NOT_READY, FAILED, NO_TASK };
int duckdb_pending_execute_task(void *pending);

// While other threads have all the work, this one naps for an eighth of the time that it has been idle, within these microseconds.
enum { NAP_MIN = 20, NAP_MAX = 2000 };

// tarnWork runs a query's tasks until it has rows or has ended, and returns false if it failed.
bool tarnWork(void *pending) {
	for (unsigned nap = NAP_MIN;;) {
		switch (duckdb_pending_execute_task(pending)) {
		case READY:
			return true;
		case NOT_READY:
			nap = NAP_MIN;
			break;
		case NO_TASK:
			usleep(nap);
			nap += nap < NAP_MAX ? nap / 8 : 0;
			break;
		default:
			return false;
		}
	}
}
