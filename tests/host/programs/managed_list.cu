#include <cstdio>

struct Node {
    int* value;
    Node* next;
};

__global__ void total(Node* node, int* sum) {
    for (*sum = 0; node; node = node->next) *sum += (*node->value)++;
}

int main() {
    Node* head = nullptr;
    int* sum;
    for (int i = 1; i <= 150; ++i) {
        Node* node;
        cudaMallocManaged(&node, sizeof(Node));
        cudaMallocManaged(&node->value, sizeof(int));
        *node->value = i, node->next = head, head = node;
    }
    cudaMallocManaged(&sum, sizeof(int));
    total<<<1, 1>>>(head, sum);
    cudaDeviceSynchronize();
    printf("sum %d, head %d\n", *sum, *head->value);
    for (Node* next; head; head = next) next = head->next, cudaFree(head->value), cudaFree(head);
}
