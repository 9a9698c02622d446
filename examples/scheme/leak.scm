;; A server's main loop, with a leak that docs/heap-tools.md finds.

(define-record-type session (make-session id buffer on-close) session?
  (id session-id) (buffer session-buffer) (on-close session-on-close))

;; The open sessions, by their ids.
(define sessions (make-vector 64 '()))
(define (bucket id) (modulo id 64))

(define (open! id)
  (let* ((buffer (make-string 200)) (on-close (lambda () (string-fill! buffer #\space))))
    (vector-set! sessions (bucket id)
                 (cons (cons id (make-session id buffer on-close)) (vector-ref sessions (bucket id))))))

(define (find-session id) (cdr (assv id (vector-ref sessions (bucket id)))))

(define (without key entries)
  (cond ((null? entries) '())
        ((eqv? (caar entries) key) (cdr entries))
        (else (cons (car entries) (without key (cdr entries))))))

(define (close! id)
  (let ((session (find-session id)))
    ((session-on-close session))
    (vector-set! sessions (bucket id) (without session (vector-ref sessions (bucket id))))))

(define (respond id)
  (let ((reply (list->string (map (lambda (n) (integer->char (+ 97 (modulo n 26)))) (iota 100 id)))))
    (string-set! (session-buffer (find-session id)) 0 (string-ref reply 0))))

(do ((id 0 (+ id 1))) ((= id 100000))
  (open! id)
  (respond id)
  (close! id)
  (when (= id 1000) (write-heap-snapshot "early.heapsnapshot")))
