;;; Primes by a sieve in a vector, and by a lazy stream that feeds on itself. Input: the limit.

(define (sieve limit)
  (let ((prime? (make-vector (+ limit 1) #t)))
    (let loop ((n 2) (found '()))
      (cond ((> n limit) (reverse found))
            ((vector-ref prime? n)
             (do ((multiple (* n n) (+ multiple n))) ((> multiple limit))
               (vector-set! prime? multiple #f))
             (loop (+ n 1) (cons n found)))
            (else (loop (+ n 1) found))))))

(define-syntax lazy-cons (syntax-rules () ((_ first rest) (cons first (delay rest)))))
(define (rest-of stream) (force (cdr stream)))

(define primes
  (letrec ((from (lambda (n) (if (prime? n primes) (lazy-cons n (from (+ n 2))) (from (+ n 2)))))
           (prime? (lambda (n stream)
                     (let ((p (car stream)))
                       (or (> (* p p) n) (and (positive? (remainder n p)) (prime? n (rest-of stream))))))))
    (lazy-cons 2 (from 3))))

(define (up-to limit stream)
  (if (> (car stream) limit) '() (cons (car stream) (up-to limit (rest-of stream)))))

(let* ((limit (read)) (found (sieve limit)))
  (display (list (length found) (apply + found) (apply max found) (equal? found (up-to limit primes))))
  (newline))
